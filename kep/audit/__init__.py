"""Likely annotation faults. Unlike prediction, an audit reads later frames too."""

from kep.audit.report import audit_corpus

__all__ = ["audit_corpus"]
