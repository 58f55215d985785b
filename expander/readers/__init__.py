"""Readers for documents, query logs, judgments and word-pair files.

`source` opens and decompresses files, `encoding` decodes them, `delimited` splits CSV and TSV, and
`workbooks` loads spreadsheets. Each format's library is imported on first use, because the proxy imports
this package only to decode its rules file.
"""
