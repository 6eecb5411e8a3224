# All that Dunnage needs inside the cluster: kubectl apply -f rbac.yaml
# The stack's EKS access entries put each function's role in the group of its name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dunnage:reconciler
rules:
  # Register, taint and remove nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch, delete]
  # Pods are deleted only once a node's time is up. Otherwise they are evicted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Events are listed so that none is sent twice, and waiting pods take turns.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  # What decides where a pod can run, and whether it may be moved.
  - apiGroups: [""]
    resources: [limitranges, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [list]
  # Pods that a running Karpenter would serve are left to it. Needed even where there is none:
  # only then can "not installed" be told from "not allowed".
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodepools]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dunnage:reconciler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dunnage:reconciler
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: dunnage:reconciler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dunnage:watcher
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dunnage:watcher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dunnage:watcher
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: dunnage:watcher
