# The default target has every command. `--target proxy` leaves out what only a build needs.
FROM python:3.14-slim-bookworm AS proxy-packages
COPY pyproject.toml setup.py README.md /source/
COPY es_templates /source/es_templates
COPY expander /source/expander
COPY ingest /source/ingest
RUN python -m venv /opt/expander \
    && /opt/expander/bin/pip install --no-cache-dir --only-binary :all: --group /source/pyproject.toml:proxy \
    && /opt/expander/bin/pip install --no-cache-dir --no-deps /source

FROM proxy-packages AS all-packages
RUN /opt/expander/bin/pip install --no-cache-dir --only-binary :all: /source

FROM python:3.14-slim-bookworm AS runtime
RUN useradd --create-home --uid 1000 expander && install -d -o expander /models
ENV PATH=/opt/expander/bin:$PATH EXPANDER_MODELS=/models
EXPOSE 9280
ENTRYPOINT ["expander"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS proxy
COPY --from=proxy-packages /opt/expander /opt/expander
USER expander

FROM runtime AS full
RUN apt-get update \
    && apt-get install -y --no-install-recommends wordnet-base \
    && rm -rf /var/lib/apt/lists/*
COPY --from=all-packages /opt/expander /opt/expander
USER expander
# Cache the English encoder, so that a build needs no internet access. Others are downloaded on first use.
RUN python -c "from ingest.learn.encoder_files import ENGLISH, locate_encoder; locate_encoder(ENGLISH)"
