"""`probe`: would a suite notice broken answers?"""
