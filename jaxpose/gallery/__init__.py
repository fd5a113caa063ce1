"""Gallery files: `database` stores people, `enrolment` adds them, `templates` loads them."""
