- id: mlpin-check
  name: mlpin check
  description: Flag version combinations of the torch and Hugging Face stack that are known to break.
  entry: mlpin check
  language: python
  require_serial: true
  files: |
    (?xi)(^|/)(
        [^/]*(requirements?|constraints|(pip|conda)[-_]?(list|freeze))[^/]*\.(txt|in|lock)
      | (freeze|reqs[^/]*)\.(txt|in|lock)
      | requirements/[^/]+\.(txt|in)
      | pyproject\.toml | setup\.cfg
      | pylock(\.[^./]+)?\.toml | (uv|poetry)\.lock
      | ([^/.][^/]*[-_.])?(environment|conda|env)([-_.][^/]*)?\.ya?ml
      | (docker|container)file([-_.][^/]*)?(?<!\.dockerignore)(?<!\.md) | [^/]+\.dockerfile
      | [^/]+\.(py|ipynb)
    )$
  exclude: (^|/)\.[^/]+/

- id: mlpin-lock
  name: mlpin lock --check
  description: Fail when the lock no longer matches its inputs, or no longer passes the matrix.
  entry: mlpin lock --check
  language: python
  pass_filenames: false
  files: |
    (?xi)(^|/)(
        [^/]*(requirements?|constraints)[^/]*\.(txt|in|lock)
      | requirements/[^/]+\.(txt|in)
      | pyproject\.toml | setup\.(cfg|py) | pylock(\.[^./]+)?\.toml
      | ([^/.][^/]*[-_.])?(environment|conda|env)([-_.][^/]*)?\.ya?ml
      | [^/]+\.(py|ipynb)
    )$
