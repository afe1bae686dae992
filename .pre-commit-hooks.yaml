- id: memplan
  name: memplan check
  description: Checks that the models of memplan.toml fit their device.
  entry: memplan check
  language: python
  # Models and memplan.toml; size lists, profiles and baselines; a folder's images; Kaldi's lists; a Triton
  # repository's configs, and whatever is in its version folders.
  files: (?i)(\.(onnx|toml|pbtxt|csv|tsv|txt|json|jsonl|ndjson|jpe?g|png|webp|gif|bmp|tiff?)|(utt|reco)2(dur|num_\w+))(\.gz)?$|/\d+/model\.
  pass_filenames: false
