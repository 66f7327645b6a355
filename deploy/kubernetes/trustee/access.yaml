apiVersion: v1
kind: Service
metadata: {name: trustee}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: cellward}
  ports: [{name: trustee, port: 8471}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: trustee}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    # From anywhere: it admits only the aggregator's certificate.
    - ports: [{port: 8471}]
