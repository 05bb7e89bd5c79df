# Add to compose.yaml with a second -f. Needs the NVIDIA Container Toolkit.
services:
  glyphgate:
    build: {target: gpu}
    mem_limit: 4g
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
