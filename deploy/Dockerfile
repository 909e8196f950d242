# The gateway and every other canship command. Build from the repository's root:
#   docker build -f deploy/Dockerfile -t canship .
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

# The GPU is Triton's, so this image takes the far smaller CPU build. To train on a GPU, name
# https://pypi.org/simple here.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --index-url "$TORCH_INDEX" torch==2.13.0

RUN --mount=target=/source pip install "/source[postgres,text]"

# New volumes take their owner from these folders.
RUN useradd --uid 1000 --create-home canship \
    && install -d -o canship /home/canship/model_repository /home/canship/.cache \
        /home/canship/cache
USER 1000
WORKDIR /home/canship

ENTRYPOINT ["canship"]
CMD ["serve"]
