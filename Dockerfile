# docker build -t coembed .
# docker run -p 8000:8000 -e COEMBED_TOKEN -v "$PWD/models:/models:ro" coembed
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[server]" && rm -r /source && useradd --uid 10001 coembed

USER 10001
ENV NUMBA_CACHE_DIR=/tmp/numba
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["coembed", "serve", "--host", "0.0.0.0"]
CMD ["/models/model.coembed"]
