description: efa-ubuntu2404 with Docker and NVIDIA's container toolkit
extends: common/gate
base: {recipe: efa-ubuntu2404}
builder: {disk_gib: 150}
components:
  docker: {}
