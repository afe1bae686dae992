- id: memplan
  name: memplan check
  description: Checks that the models of memplan.toml fit their device.
  entry: memplan check
  language: python
  # Models and memplan.toml; size lists, profiles and baselines; a folder's images; Kaldi's lists.
  files: (?i)(\.(onnx|toml|csv|tsv|txt|json|jsonl|ndjson|jpe?g|png|webp|gif|bmp|tiff?)|(utt|reco)2(dur|num_\w+))(\.gz)?$
  pass_filenames: false
