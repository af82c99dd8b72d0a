apiVersion: v1
kind: Namespace
metadata:
  name: wakeline
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# It has no rights, and every service but the workspace runs as it.
apiVersion: v1
kind: ServiceAccount
metadata: {name: services, namespace: wakeline}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: workspace, namespace: wakeline}
---
apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: wakeline}
spec:
  selector: {app.kubernetes.io/name: wakeline, app.kubernetes.io/component: gateway}
  ports: [{name: http, port: 8420, targetPort: http}]
---
# The other services' /metrics need no token, so only a namespace with this label may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: metrics, namespace: wakeline}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: wakeline}
    matchExpressions: [{key: app.kubernetes.io/component, operator: NotIn, values: [gateway]}]
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {wakeline-metrics: allowed}}}]
