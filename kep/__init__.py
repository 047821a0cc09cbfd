"""Knowledge-based entity prediction (KEP): which classes does a frame hold, although nobody reported them?

Each entry point takes an ``Export``: ``training.train``, ``prediction.load_ranker``,
``evaluation.protocols.EvaluationPlan`` and ``audit.report.audit_dataset``. They build on ``data`` (frames as
matrices), ``methods`` (scores of a class from the rest of its frame) and ``model`` (history, calibration,
reasons). ``paper`` is the driving paper's own method and protocol.
"""
