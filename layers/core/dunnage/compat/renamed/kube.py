"""What was renamed in the Kubernetes code since the release."""

NAMES = {
    "dunnage.kube.arrivals:Interest": "dunnage.kube.arrivals:WatchTarget",
    "dunnage.kube.placement:Viewpoint": "dunnage.kube.placement:SelectorScope",
    "dunnage.kube.reader:T": "dunnage.kube.source:T",
    "dunnage.kube.rules:whole": "dunnage.kube.rules:integer",
    "dunnage.kube.rules:moment": "dunnage.kube.rules:timestamp",
    "dunnage.kube.selectors:both": "dunnage.kube.selectors:intersect_alternatives",
    "dunnage.kube.shapes:odd_shape": "dunnage.kube.shapes:unreadable_shape",
    "dunnage.kube.spelling:slips": "dunnage.kube.spelling:misspelt_fields",
    "dunnage.kube.templates:stamp": "dunnage.kube.templates:pod_from_template",
    "dunnage.kube.volumes:Need": "dunnage.kube.volumes:VolumeConstraints",
    "dunnage.kube.volumes:Needs": "dunnage.kube.volumes:PodVolumeConstraints",
    "dunnage.kube.volumes:Claim": "dunnage.kube.volumes:VolumeClaim",
}
MEMBERS = {"dunnage.kube.workloads:Workloads": {"note_pod": "add_pod"}}
