FROM python:3.12-slim

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY sdk sdk
COPY collector collector
COPY viz viz
RUN pip install --no-cache-dir --constraint constraints.txt ".[viz,clickhouse]" \
    && useradd --create-home memspan \
    && install --directory --owner memspan /data

USER memspan
WORKDIR /data
ENV MEMSPAN_DIR=/data/.memspan PYTHONUNBUFFERED=1
ENTRYPOINT ["memspan"]
