# Runs the Ray script of docs/recipes/warehouse.md on a cluster that KubeRay starts for it.
# Build the image from rayproject/ray, with glyphgate[ray], label.py and my-bundle added.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: label-warehouse
spec:
  entrypoint: python label.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # the head runs no model
      template:
        spec:
          containers:
            - name: head
              image: my-registry/glyphgate-ray
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: labellers
        replicas: 8
        minReplicas: 8
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: my-registry/glyphgate-ray
                resources:
                  limits: {cpu: "8", memory: 16Gi}
