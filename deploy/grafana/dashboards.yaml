apiVersion: 1
providers:
  - {name: glyphgate, type: file, options: {path: /etc/grafana/dashboards}}
