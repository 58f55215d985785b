# Elasticsearch, one build and the proxy, for development: security is off and the ports are on loopback.
#
#   docker compose up                                          on the demo's news articles
#   DATA=./exports FILE=products.csv INDEX=products docker compose up
name: expander

x-expander: &expander
  build: .
  environment:
    EXPANDER_URL: http://elasticsearch:9200

services:
  elasticsearch:
    image: elasticsearch:9.5.2
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      cluster.routing.allocation.disk.threshold_enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    ports:
      - 127.0.0.1:9200:9200
    volumes:
      - indices:/usr/share/elasticsearch/data
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=3s"]
      interval: 5s
      timeout: 5s
      retries: 60

  build:
    <<: *expander
    entrypoint: [sh, -ec]
    command:
      - |
        if [ -n "$$1" ]; then exec expander build "/data/$$1" --index "$$2" --replace; fi
        news=$$(expander demo --fetch)
        exec expander build "$$news" --index "$$2" --fields title,text --encoder-budget 200000 --replace
      - build
      - ${FILE:-}
      - ${INDEX:-demo}
    volumes:
      - models:/models
      - cache:/home/expander/.cache  # encoders, and the demo's articles
      - ${DATA:-.}:/data:ro
    depends_on:
      elasticsearch:
        condition: service_healthy

  proxy:
    <<: *expander
    # With security off, every caller can read every document anyway.
    command: [serve, --host, 0.0.0.0, --public, "${INDEX:-demo}"]
    ports:
      - 127.0.0.1:9280:9280
    volumes:
      - models:/models:ro
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as request; request.urlopen('http://127.0.0.1:9280/_expander/health')"]
      interval: 5s
      timeout: 5s
      retries: 12
    depends_on:
      build:
        condition: service_completed_successfully

volumes:
  cache:
  indices:
  models:
