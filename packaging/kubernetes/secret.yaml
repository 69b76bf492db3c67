# The key that every pod shares. Fill in what `varhold key share` prints before you apply this;
# with none, the pods refuse to start.
apiVersion: v1
kind: Secret
metadata:
  name: varhold-key
stringData:
  key: ""
