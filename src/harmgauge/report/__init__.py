"""Reports as text, JSON, JUnit and pages."""
