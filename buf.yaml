version: v2
modules:
  - path: protos
lint:
  use: [STANDARD]
  # The Open Inference Protocol fixes these names.
  ignore: [protos/inference]
breaking:
  use: [FILE]
