# cp .env.example .env, fill it in, then: docker compose up --build
name: llmguard

services:
  llmguard:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    env_file:
      - path: .env
        required: false
    environment:
      LLMGUARD_UPSTREAM: ${LLMGUARD_UPSTREAM:?set it in .env}
      LLMGUARD_ADMIN_TOKEN: ${LLMGUARD_ADMIN_TOKEN:?set it in .env}
      GRAFANA_PASSWORD: "" # in .env for Grafana alone
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9464:9464
    volumes:
      - llmguard:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s # streams get proxy.drain_timeout to finish, then the store is flushed
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports:
      - 127.0.0.1:9093:9093
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ../../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  llmguard:
  prometheus:
  alertmanager:
  grafana:
