# The key that every pod shares. Fill in the output of `varhold key`'s file before applying it;
# with none, the pods refuse to start.
apiVersion: v1
kind: Secret
metadata:
  name: varhold-key
stringData:
  key: ""
