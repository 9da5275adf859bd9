# The slow parts of an image for p4d and p5.
targets: [p4d.24xlarge, p5.48xlarge]
components:
  devtools: {}
  conda: {}
  nvidia_driver: {version: 580.167.08}
  gdrcopy: {version: 2.5.1}
  cuda: {version: "13.0"}
  efa: {version: 1.50.0}
