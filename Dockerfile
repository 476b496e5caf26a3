FROM python:3.11-slim-bookworm

# git notes a package's commit, and pg_dump makes backups.
RUN apt-get update && apt-get install -y --no-install-recommends git postgresql-client \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /source
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY . .
RUN pip install --no-cache-dir --no-deps .

RUN useradd --create-home rlweb && install -d -o rlweb -m 700 /data
USER rlweb
WORKDIR /home/rlweb
ENV RLWEB_DATA_DIR=/data
EXPOSE 8000
CMD ["rlweb", "web", "--host", "0.0.0.0"]
