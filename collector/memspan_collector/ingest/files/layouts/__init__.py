"""The layouts in which tools save spans as JSON or CSV. Each module decodes one tool's."""
