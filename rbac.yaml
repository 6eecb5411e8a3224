# All that Dunnage needs inside the cluster: kubectl apply -f rbac.yaml
# The stack's EKS access entries put each function's role in the group of its name.
#
# Guided placement adds one toleration to a waiting pod. RBAC cannot grant less than every change to
# a pod, so this policy refuses the reconciler all the others. It comes before the grant.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: dunnage-only-adds-its-toleration
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: is-the-reconciler
      expression: "has(request.userInfo.groups) && 'dunnage:reconciler' in request.userInfo.groups"
  variables:
    - name: before
      expression: "has(oldObject.spec.tolerations) ? oldObject.spec.tolerations : []"
    - name: after
      expression: "has(object.spec.tolerations) ? object.spec.tolerations : []"
    - name: added
      expression: "variables.after[size(variables.after) - 1]"
  validations:
    - message: Dunnage may only append one toleration of dunnage/held-for
      reason: Forbidden
      expression: >-
        size(variables.after) == size(variables.before) + 1
        && variables.before + [variables.added] == variables.after
        && has(variables.added.value)
        && variables.added == {'key': 'dunnage/held-for', 'operator': 'Equal',
          'value': string(variables.added.value), 'effect': 'NoSchedule'}
    # Fields are compared whatever their names, so one that Kubernetes adds later is covered too.
    - message: Dunnage may change nothing else in a pod's spec
      reason: Forbidden
      expression: >-
        dyn(object.spec).all(name, name == 'tolerations' || name in dyn(oldObject.spec))
        && dyn(oldObject.spec).all(name, name == 'tolerations'
          || (name in dyn(object.spec) && dyn(object.spec)[name] == dyn(oldObject.spec)[name]))
    - message: Dunnage may not change a pod's metadata
      reason: Forbidden
      expression: >-
        dyn(object.metadata).all(name, name in ['managedFields', 'generation']
          || name in dyn(oldObject.metadata))
        && dyn(oldObject.metadata).all(name, name in ['managedFields', 'generation']
          || (name in dyn(object.metadata)
            && dyn(object.metadata)[name] == dyn(oldObject.metadata)[name]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: dunnage-only-adds-its-toleration
spec:
  policyName: dunnage-only-adds-its-toleration
  validationActions: [Deny]
---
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
  # `patch` is for `placement: Guided` alone, and the policy above confines it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete, patch]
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
  # What a CapacityBuffer's scalableRef and podTemplateRef name.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list]
  # With `source: Cluster`: read the configuration, and say on each object whether it is in force.
  - {apiGroups: [karpenter.sh], resources: [nodeoverlays], verbs: [list]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [list]}
  - {apiGroups: [karpenter.sh], resources: [nodepools/status, nodeoverlays/status], verbs: [patch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses/status], verbs: [patch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [patch]}
  # Its lease shows whether a Karpenter is running on the same objects.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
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
