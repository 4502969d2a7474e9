name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # .ci/run installs Debian's packages. The CUDA Toolkit is not among them, so it comes out of NVIDIA's image.
      - run: docker cp --follow-link "$(docker create nvidia/cuda:13.0.0-devel-ubuntu22.04):/usr/local/cuda" "$RUNNER_TEMP/cuda"
      # That folder lacks the headers of cuDNN and NCCL, which the emulator's declarations are checked against.
      - run: |
          pip install --no-deps --target "$RUNNER_TEMP/wheels" nvidia-cudnn-cu13 nvidia-nccl-cu13
          cp "$RUNNER_TEMP"/wheels/nvidia/{cudnn,nccl}/include/*.h "$RUNNER_TEMP/cuda/include/"
      - run: >-
          docker run --rm --shm-size 1g --security-opt seccomp=unconfined
          --volume "$PWD:/source:ro" --volume "$RUNNER_TEMP/cuda:/usr/local/cuda:ro"
          --env PATH=/usr/local/cuda/bin:/usr/sbin:/usr/bin debian:12
          sh -c 'cp -r /source /tenon && /tenon/.ci/run'
