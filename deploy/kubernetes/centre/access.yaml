apiVersion: v1
kind: Service
metadata: {name: aggregator}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: cellward}
  ports: [{name: aggregator, port: 8470}]
  # Edges must get through even while the dashboard in the same pod is down.
  publishNotReadyAddresses: true
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: aggregator}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    # From anywhere: it admits only the certificates of the roster's edges.
    - ports: [{port: 8470}]
