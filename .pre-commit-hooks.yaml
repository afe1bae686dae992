- id: memplan
  name: memplan check
  description: Checks that the models of memplan.toml fit their device.
  entry: memplan check
  language: python
  files: (\.onnx|memplan\.toml)$
  pass_filenames: false
