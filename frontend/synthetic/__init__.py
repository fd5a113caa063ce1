"""People who do not exist, drawn at any yaw, for the demo and for tests.

They derive from the default model's training set, so accuracy on them means nothing.
"""

from jaxpose.frontend.synthetic.people import BACKDROP, Person, paste_drawing, person

__all__ = ["BACKDROP", "Person", "paste_drawing", "person"]
