apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cellward}
spec:
  template:
    spec:
      containers:
        - name: dashboard
          image: cellward-dashboard
          command:
            - cellward
            - dashboard
            - --host=0.0.0.0
            - --analysts=/analysts/analysts.json
            - --certificate=/analysts/tls.crt
            - --key=/analysts/tls.key
          workingDir: /tmp
          ports: [{name: dashboard, containerPort: 8501}]
          resources: {requests: {cpu: 100m, memory: 1Gi}, limits: {memory: 2Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: analysts, mountPath: /analysts, readOnly: true}
            - {name: dashboard-scratch, mountPath: /tmp}
      volumes:
        - {name: analysts, secret: {secretName: analysts, defaultMode: 288}}  # 0440
        - {name: dashboard-scratch, emptyDir: {sizeLimit: 1Gi}}
