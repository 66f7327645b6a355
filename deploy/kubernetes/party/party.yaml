apiVersion: v1
kind: Namespace
metadata:
  name: cellward
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cellward}
spec:
  # A second pod would get a second volume, and with it a second privacy budget.
  replicas: 1
  serviceName: monitor
  selector:
    matchLabels: {app.kubernetes.io/name: cellward}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cellward}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: party
          ports: [{name: monitor, containerPort: 9470}]
          # Not /health: it also fails while a peer is missing. A restart would not help then, and
          # an aggregator that is not ready could never be reached by the edges that it waits for.
          startupProbe: {httpGet: {path: /metrics, port: monitor}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /metrics, port: monitor}, periodSeconds: 30, timeoutSeconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kit, mountPath: /kit, readOnly: true}
            - {name: settings, mountPath: /settings, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: kit, secret: {secretName: kit, defaultMode: 288}}  # 0440
        - {name: settings, configMap: {name: settings}}
        - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: monitor}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: cellward}
  ports: [{name: monitor, port: 9470}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: monitor}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 9470}]
