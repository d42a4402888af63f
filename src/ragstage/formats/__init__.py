"""Reads users' files into records, and writes the files that commands produce.

- `cases` reads a test set and its traces, in ragstage's layout or another tool's. `corpus` reads a corpus.
- `tables` gives the rows of any file format or data frame. `values` and `chunks` convert single values.
- `trec`, `otlp`, `rubrics`, `config` and `run_file` each read one format.
- `reading`, `encoding` and `limits` open files. `outputs`, `writing` and `spreadsheet` write them safely.

Bad input raises an `InputError` that names the file, the line and the fix. Import the module that you
need: this package imports nothing itself, so that commands start quickly.
"""
