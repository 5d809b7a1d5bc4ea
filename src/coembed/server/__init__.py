"""`coembed serve`: a model behind HTTP. It needs the extra ``server``.

A parent process (`supervisor`) checks each new model file and publishes a private copy of it
(`copies`). Worker processes map that copy (`model`) and answer from it (`app`).
"""
