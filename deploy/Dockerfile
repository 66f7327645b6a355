# Targets: edge, aggregator, trustee and dashboard. The context is the root of the checkout.
# Each runs as user 10001, reads its kit from /kit, and writes only to /state and /tmp.

# A Debian with Python 3.11 or newer and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS base
RUN useradd --uid 10001 --user-group --home-dir /tmp --shell /usr/sbin/nologin cellward \
    && install -d -o cellward -g cellward -m 700 /state \
    && python3 -m venv /opt/cellward
ENV PATH=/opt/cellward/bin:$PATH HOME=/tmp \
    PIP_CONSTRAINT=/opt/cellward/constraints.txt PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
COPY constraints.txt deploy/requirements /opt/cellward/
WORKDIR /state
ENTRYPOINT ["cellward"]


# The libraries come before the source, so that a change to the code does not fetch them again.
FROM base AS aggregator-libraries
RUN pip install -r /opt/cellward/aggregator.txt && pip install --no-deps opacus

FROM aggregator-libraries AS aggregator
RUN --mount=type=bind,target=/source pip install --no-deps /source
USER 10001:10001
EXPOSE 8470
CMD ["aggregator", "/kit/aggregator.toml"]


FROM aggregator-libraries AS edge-libraries
RUN pip install -r /opt/cellward/edge.txt

FROM edge-libraries AS edge
RUN --mount=type=bind,target=/source pip install --no-deps /source
USER 10001:10001
CMD ["edge", "/kit/edge.toml"]


# The only one with PyTorch, which Captum's explanations need.
FROM edge-libraries AS dashboard
ARG TORCH_INDEX
RUN : "${TORCH_INDEX:?set it to a package index with the CPU build of PyTorch}" \
    && pip install --no-deps --index-url "$TORCH_INDEX" torch \
    && pip install captum plotly streamlit
RUN --mount=type=bind,target=/source pip install '/source[dashboard]'
USER 10001:10001
EXPOSE 8501
CMD ["dashboard", "--help"]


FROM base AS mp-spdz
# Upstream's binary release: its URL, or the name of that file in the root of the checkout.
ARG MPSPDZ=https://github.com/data61/MP-SPDZ/releases/download/v0.4.2/mp-spdz-0.4.2.tar.xz
# Required: the SHA-256 of that archive.
ARG MPSPDZ_SHA256
# Not ADD, which would unpack a local archive before it is verified.
COPY deploy/install-mp-spdz.sh mp-spdz-*.tar.xz /release/
RUN cd /release && sh install-mp-spdz.sh "$MPSPDZ" "$MPSPDZ_SHA256" /opt/mp-spdz


FROM base AS trustee
COPY --from=mp-spdz /opt/mp-spdz /opt/mp-spdz
ENV CELLWARD_MPSPDZ=/opt/mp-spdz
RUN pip install -r /opt/cellward/trustee.txt
RUN --mount=type=bind,target=/source pip install --no-deps /source
USER 10001:10001
EXPOSE 8471
CMD ["trustee", "/kit/trustee.toml"]


# For Compose alone, which has no firewall by port: see the service in compose.yaml.
FROM ${BASE} AS relay
RUN apt-get update && apt-get install -y --no-install-recommends socat && rm -r /var/lib/apt/lists/*
USER 10001:10001
ENTRYPOINT ["socat"]
