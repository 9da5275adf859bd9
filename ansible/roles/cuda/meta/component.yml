---
description: CUDA at /usr/local/cuda.
order: 50
logic: Cuda
formats: {version: version, packages: specification}
checksums:
  # From Spack.
  https://developer.download.nvidia.com/compute/cuda/12.4.1/local_installers/cuda_12.4.1_550.54.15_linux.run: 367d2299b3a4588ab487a6d27276ca5d9ead6e394904f18bccb9e12433b9c4fb
  https://developer.download.nvidia.com/compute/cuda/12.9.1/local_installers/cuda_12.9.1_575.57.08_linux.run: 0f6d806ddd87230d2adbe8a6006a9d20144fdbda9de2d6acc677daa5d036417a
  https://developer.download.nvidia.com/compute/cuda/13.0.2/local_installers/cuda_13.0.2_580.95.05_linux.run: 81a5d0d0870ba2022efb0a531dcc60adbdc2bbff7b3ef19d6fd6d8105406c775
  https://developer.download.nvidia.com/compute/cuda/13.2.1/local_installers/cuda_13.2.1_595.58.03_linux.run: 5514a3fe7bcea92b25073c7c100c3e64e7961a7e1dbad6955adb8b59806053f0
releases:
  newest_known: "13.4"
  # From conda-forge's cuda-version.
  known: ["11.8", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2", "13.3", "13.4"]
