FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/treering
WORKDIR /source
# For a model that needs torch: --build-arg EXTRAS=postgres,torch
ARG EXTRAS=postgres
COPY . .
RUN case "$EXTRAS" in *torch*) /opt/treering/bin/python .ci/install_torch.py constraints.txt ;; esac \
    && /opt/treering/bin/pip install --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim
# A new volume takes its owner and its mode from these folders.
RUN useradd --create-home --uid 10001 treering && install -d -o treering -g treering -m 700 /data /models
COPY --from=build /opt/treering /opt/treering
ENV PATH=/opt/treering/bin:$PATH \
    HF_HOME=/models \
    TREERING_HOME=/data \
    TREERING_HOST=0.0.0.0 \
    TREERING_PORT=8000 \
    TREERING_LOG_FORMAT=json
USER 10001
WORKDIR /home/treering
VOLUME ["/data", "/models"]
EXPOSE 8000
# The first start downloads and exports the model.
HEALTHCHECK --interval=10s --timeout=8s --start-period=10m \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['TREERING_PORT'])); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["treering"]
CMD ["serve"]
