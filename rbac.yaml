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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dunnage:interruption
rules:
  # Taint a node that has a spot warning, and evict its pods.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dunnage:interruption
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dunnage:interruption
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: dunnage:interruption
---
# A share of the API server of our own. In the default level, a spot warning's evictions would queue
# behind any other client; in the scheduler's, our lists of pods could hold the scheduler up.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: dunnage
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: dunnage
spec:
  priorityLevelConfiguration: {name: dunnage}
  matchingPrecedence: 1000
  # Each function has queues of its own, so that none waits behind another's lists.
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: Group, group: {name: "dunnage:reconciler"}}
        - {kind: Group, group: {name: "dunnage:watcher"}}
        - {kind: Group, group: {name: "dunnage:interruption"}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], clusterScope: true, namespaces: ["*"]}
