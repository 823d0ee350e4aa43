FROM python:3.11-slim

COPY pyproject.toml pins.txt README.md LICENSE /build/
COPY src /build/src
RUN pip install --no-cache-dir --constraint /build/pins.txt '/build[cluster,judge]' && rm -r /build

# The project file, its cases and its evaluators are mounted here.
WORKDIR /project
USER nobody
ENTRYPOINT ["loopledger"]
