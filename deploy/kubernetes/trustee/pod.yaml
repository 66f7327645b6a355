apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cellward}
spec:
  template:
    spec:
      containers:
        - name: party
          image: cellward-trustee
          args: [trustee, /settings/trustee.toml]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 2Gi}}
