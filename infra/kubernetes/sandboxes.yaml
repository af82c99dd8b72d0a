# Whoever can create a pod can read its namespace's secrets, so the agents' pods have a namespace with none.
apiVersion: v1
kind: Namespace
metadata:
  name: wakeline-sandboxes
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: wakeline-sandboxes}
automountServiceAccountToken: false
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: wakeline-sandboxes}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: workspace, namespace: wakeline-sandboxes}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: workspace, namespace: wakeline-sandboxes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: workspace}
subjects: [{kind: ServiceAccount, name: workspace, namespace: wakeline}]
