# The wheel, which holds the command and the Python package. See docs/install.md.
FROM debian:12-slim AS build
COPY . /varhold
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && \
    /varhold/scripts/install-toolchain && /varhold/scripts/package

FROM debian:12-slim
RUN --mount=from=build,source=/varhold/build/dist,target=/dist \
    apt-get update && \
    apt-get install -y --no-install-recommends python3-venv && \
    rm -rf /var/lib/apt/lists && \
    python3 -m venv /opt/varhold && \
    /opt/varhold/bin/pip install --no-cache-dir /dist/*.whl && \
    useradd --uid 7070 --user-group --create-home varhold && \
    install -d -o varhold -g varhold /data
ENV PATH=/opt/varhold/bin:$PATH
USER 7070:7070
WORKDIR /home/varhold
VOLUME /data
EXPOSE 7070
ENTRYPOINT ["varhold"]
CMD ["ps", "--data", "/data", "--listen", "0.0.0.0:7070", "--log", "info"]
