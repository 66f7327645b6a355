apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cellward}
spec:
  template:
    spec:
      containers:
        - name: party
          image: cellward-edge
          args: [edge, /settings/edge.toml]
          resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 4Gi}}
          volumeMounts: [{name: api, mountPath: /api, readOnly: true}]
        - name: dashboard
          args: ["--edge=http://127.0.0.1:8480?name=site&token_file=/api/token"]
          volumeMounts: [{name: api, mountPath: /api, readOnly: true}]
      volumes:
        - {name: api, secret: {secretName: api, defaultMode: 288}}  # 0440
