apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cellward}
spec:
  template:
    spec:
      containers:
        - name: party
          image: cellward-aggregator
          args: [aggregator, /settings/aggregator.toml]
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
        - name: dashboard
          args: [--aggregator=/aggregator]
          volumeMounts: [{name: state, mountPath: /aggregator, readOnly: true}]
