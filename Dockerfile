# One image for the nine services. BASE needs Python 3.11 or later. In Compose, its programs are the agents' toolchains.
ARG BASE=python:3.11-slim-trixie
FROM ${BASE}

RUN git --version && bwrap --version || { \
        apt-get update && apt-get install --yes --no-install-recommends bubblewrap git && rm -r /var/lib/apt/lists/*; \
    }

# Off the PATH, so that a repository's tests do not run in Wakeline's environment.
COPY . /tmp/source
RUN python3 -m venv --system-site-packages /opt/wakeline \
    && /opt/wakeline/bin/pip install --no-cache-dir --constraint /tmp/source/constraints.txt /tmp/source \
    && rm -r /tmp/source \
    && echo 'wakeline:x:10001:10001::/home/wakeline:/bin/false' >>/etc/passwd \
    && echo 'wakeline:x:10001:' >>/etc/group \
    && install -d -o 10001 -g 10001 -m 700 /home/wakeline /var/lib/wakeline

USER 10001:10001
ENV HOME=/home/wakeline WAKELINE_HOME=/var/lib/wakeline WAKELINE_LISTEN_HOST=0.0.0.0 WAKELINE_LISTEN_PORT=8420
# Compiled now, because a service cannot write to its home and would spend seconds on this after each start.
RUN /opt/wakeline/bin/python -c "import kingfisher_sdk; kingfisher_sdk.Rules()"
VOLUME /var/lib/wakeline
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["python3", "-I", "-S", "-c", "import http.client, os; \
c = http.client.HTTPConnection('127.0.0.1', int(os.environ['WAKELINE_LISTEN_PORT'])); c.request('GET', '/readyz'); \
raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["/opt/wakeline/bin/wakeline"]
