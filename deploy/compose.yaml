# The whole of Cellward on one machine, with synthetic traffic. See docs/deployment.md.
name: cellward

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  # Taken from the environment, where they are set.
  args: [BASE, MPSPDZ, MPSPDZ_SHA256, TORCH_INDEX]

x-confined: &confined
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  logging: &logging {driver: local}

x-provisioned: &provisioned
  provision: {condition: service_completed_successfully}

x-patience: &patience {interval: 15s, timeout: 10s, retries: 4, start_period: 5m}

x-party: &party
  <<: *confined
  depends_on: *provisioned
  healthcheck:
    <<: *patience
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9470/health')"]

x-trustee: &trustee
  <<: *party
  build: {<<: *build, target: trustee}
  networks: [trustees]

x-relay: &relay
  <<: *confined
  build: {<<: *build, target: relay}
  networks: [sums, trustees]
  healthcheck:
    <<: *patience
    test: [CMD, socat, /dev/null, "TCP:127.0.0.1:8471"]

x-edge: &edge
  <<: *party
  build: {<<: *build, target: edge}
  networks: [broker, site, federation]
  depends_on:
    <<: *provisioned
    kafka: {condition: service_healthy}
    retention: {condition: service_completed_successfully}

services:
  # Makes the authority, every kit, the tokens and the login, and then gives them away.
  provision:
    build: {<<: *build, target: trustee}
    entrypoint: [sh, /compose/provision.sh]
    command: [/run/secrets/password, "10001:10001"]
    working_dir: /kits
    user: "0:0"  # A new volume belongs to root.
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    secrets: [password]
    volumes:
      - ./compose:/compose:ro
      - authority:/kits/authority
      - aggregator-kit:/kits/aggregator
      - trustee-1-kit:/kits/trustee-1
      - trustee-2-kit:/kits/trustee-2
      - trustee-3-kit:/kits/trustee-3
      - edge-1-kit:/kits/edge-1
      - edge-2-kit:/kits/edge-2
      - edge-3-kit:/kits/edge-3
      - dashboard-kit:/kits/dashboard

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    logging: *logging
    networks: [broker]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: cellwardcellwardcellwA
      KAFKA_HEAP_OPTS: -Xmx512m
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 6
      KAFKA_LOG_ROLL_HOURS: 1
    healthcheck:
      <<: *patience
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]

  influxdb:
    image: influxdb:1.11
    restart: unless-stopped
    logging: *logging
    networks: [site]
    volumes: ["influxdb:/var/lib/influxdb"]
    environment:
      INFLUXDB_REPORTING_DISABLED: "true"
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_DATA_QUERY_LOG_ENABLED: "false"
    healthcheck:
      <<: *patience
      test: [CMD, influx, -execute, SHOW DATABASES]

  # A database that an edge made by itself would keep its points for ever.
  retention:
    image: influxdb:1.11
    entrypoint: [influx, -host, influxdb, -execute, CREATE DATABASE cellward WITH DURATION 1h]
    networks: [site]
    depends_on:
      influxdb: {condition: service_healthy}

  replay:
    <<: *confined
    build: {<<: *build, target: edge}
    entrypoint: [bash, /compose/replay.sh]
    command: [edge-1, edge-2, edge-3]
    networks: [broker]
    volumes: ["./compose:/compose:ro", "replay:/state"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, test, -e, /state/edge-1, -a, -e, /state/edge-2, -a, -e, /state/edge-3]

  edge-1: {<<: *edge, volumes: ["edge-1-kit:/kit:ro", "edge-1-state:/state"]}
  edge-2: {<<: *edge, volumes: ["edge-2-kit:/kit:ro", "edge-2-state:/state"]}
  edge-3: {<<: *edge, volumes: ["edge-3-kit:/kit:ro", "edge-3-state:/state"]}

  trustee-1: {<<: *trustee, volumes: ["trustee-1-kit:/kit:ro", "trustee-1-state:/state"]}
  trustee-2: {<<: *trustee, volumes: ["trustee-2-kit:/kit:ro", "trustee-2-state:/state"]}
  trustee-3: {<<: *trustee, volumes: ["trustee-3-kit:/kit:ro", "trustee-3-state:/state"]}

  # An MP-SPDZ party listens on every interface and asks for no certificate, so the aggregator
  # must share no network with it. A relay passes on the trustee's own port, with TLS untouched.
  relay-1: {<<: *relay, command: ["TCP-LISTEN:8471,fork,reuseaddr,nodelay", "TCP:trustee-1:8471,nodelay"]}
  relay-2: {<<: *relay, command: ["TCP-LISTEN:8471,fork,reuseaddr,nodelay", "TCP:trustee-2:8471,nodelay"]}
  relay-3: {<<: *relay, command: ["TCP-LISTEN:8471,fork,reuseaddr,nodelay", "TCP:trustee-3:8471,nodelay"]}

  aggregator:
    <<: *party
    build: {<<: *build, target: aggregator}
    networks: [federation, sums]
    volumes: ["aggregator-kit:/kit:ro", "aggregator-state:/state"]

  dashboard:
    <<: *confined
    build: {<<: *build, target: dashboard}
    command:
      - dashboard
      - --host=0.0.0.0
      - --analysts=/kit/analysts.json
      - --certificate=/kit/server.pem
      - --key=/kit/server.key
      - --aggregator=/aggregator
      - --data=influxdb://influxdb:8086/cellward/telemetry
      - --edge=https://edge-1:8480?name=edge-1&token_file=/kit/edge-1.token&authority=/kit/edge-1.pem
      - --edge=https://edge-2:8480?name=edge-2&token_file=/kit/edge-2.token&authority=/kit/edge-2.pem
      - --edge=https://edge-3:8480?name=edge-3&token_file=/kit/edge-3.token&authority=/kit/edge-3.pem
    networks: [site, analysts]
    ports: ["127.0.0.1:8501:8501"]
    volumes: ["dashboard-kit:/kit:ro", "aggregator-state:/aggregator:ro"]
    depends_on:
      <<: *provisioned
      aggregator: {condition: service_started}
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, ssl; trust = ssl.create_default_context(cafile='/kit/server.pem');
          page = http.client.HTTPSConnection('localhost', 8501, context=trust);
          page.request('GET', '/'); assert page.getresponse().status == 401

secrets:
  # Of the dashboard's login, `analyst`: 12 characters or more.
  password: {environment: CELLWARD_PASSWORD}

networks:
  broker: {internal: true}
  site: {internal: true}
  federation: {internal: true}
  sums: {internal: true}
  trustees: {internal: true}
  # A port can be published only from a network that is not internal.
  analysts:

volumes:
  authority:
  aggregator-kit:
  aggregator-state:
  trustee-1-kit:
  trustee-1-state:
  trustee-2-kit:
  trustee-2-state:
  trustee-3-kit:
  trustee-3-state:
  edge-1-kit:
  edge-1-state:
  edge-2-kit:
  edge-2-state:
  edge-3-kit:
  edge-3-state:
  dashboard-kit:
  kafka:
  influxdb:
  replay:
