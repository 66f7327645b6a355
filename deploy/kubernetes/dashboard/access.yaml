apiVersion: v1
kind: Service
metadata: {name: dashboard}
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/name: cellward}
  ports: [{name: dashboard, port: 8501}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dashboard}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    # From anywhere: it demands a login, over TLS.
    - ports: [{port: 8501}]
