# The server, its ledger, Prometheus and Grafana: docker compose -f deploy/compose.yaml up --build
# Nothing here asks for a password, so every port is published on loopback only.
name: glyphgate

services:
  glyphgate:
    build: {context: .., target: cpu}
    environment:
      GLYPHGATE_HTTP_PORT: "8080"
      GLYPHGATE_AUDIT_SHARE: "0.02"
      GLYPHGATE_LEDGER: postgresql://glyphgate@postgres/glyphgate
    depends_on:
      postgres: {condition: service_healthy}
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 2g
    # Longer than --drain-delay and --drain-timeout together.
    stop_grace_period: 45s

  postgres:
    image: postgres:17.6
    # It publishes no port.
    environment: {POSTGRES_USER: glyphgate, POSTGRES_HOST_AUTH_METHOD: trust}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=glyphgate]
      interval: 2s
      retries: 30
    volumes: ["ledger:/var/lib/postgresql/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9091:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/glyphgate/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/glyphgate.json
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/glyphgate.yaml:ro
      - ../helm/glyphgate/files/dashboard.json:/etc/grafana/dashboards/glyphgate.json:ro

volumes:
  ledger:
