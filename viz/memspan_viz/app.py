"""The script that Streamlit runs on every interaction."""

from memspan_viz import router

router.show()
