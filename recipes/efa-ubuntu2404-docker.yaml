description: efa-ubuntu2404 with Docker and NVIDIA's container toolkit
base: {recipe: efa-ubuntu2404}
builder: {disk_gib: 150}
components:
  docker: {}
