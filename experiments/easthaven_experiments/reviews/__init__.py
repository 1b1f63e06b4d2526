"""What a review found: as JSON data, and from that as tables, text and plots."""
